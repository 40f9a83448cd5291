from user_operators.margins import margins


def test_the_bound_lies_between_correct_kernels_and_narrow_ones():
    for name, correct, narrow in margins():
        assert correct < 256, name
        # In these two the inputs' errors may cancel, which leaves the result as good as any.
        assert narrow > 256 or name in ("one sum of 4,096", "sum of 4,096, one sign"), name
