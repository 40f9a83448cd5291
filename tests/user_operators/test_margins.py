from user_operators.margins import margins


def test_the_bound_lies_between_correct_kernels_and_narrow_ones():
    for name, correct, narrow in margins():
        assert correct < 256, name
        # One element may be nearly right by chance.
        assert narrow > 256 or name.startswith("one sum"), name
