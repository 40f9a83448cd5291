"""The zoo's correct kernels under verify's probes."""

from user_kernels import scores


def test_no_correct_kernel_fails_a_probe():
    jobs = [(key, number) for key in scores.all_families() for number in range(2)]
    assert [
        each for found in scores.in_parallel(scores.alarms_of_probes, jobs) for each in found
    ] == []
