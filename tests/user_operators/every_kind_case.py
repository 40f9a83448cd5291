from support import BUILD, SOURCE

HERE = SOURCE / "tests/user_operators"
EVERY_KIND = [f"--lib={BUILD}/tests/libevery_kind.so", f"--headers={HERE}"]
ATTRIBUTES = {
    "scalar": 0.5,
    "scalars": [-3, 2.5],
    "ints": [7, 2**40],
    "floats": [0.25],
    "flags": [True, False],
    "text": "four",
    "flag": True,
    "tiny": -128,
    "narrow": -70000,
    "wide": 2**50,
    "single": 1.5,
    "twice": 0.1,
    "dtype": 27,
}
SEEN = [0.5, -3, 2.5, 7, 2**40, 0.25, 1, 0, 4, 1, -128, -70000, 2**50, 1.5, 0.1, 27]
ROW = {
    "testcase_name": "every_kind",
    "api_name": "aclnnEveryKind",
    "tensor_view_shapes": "(((2,), (3,)), None, (1,), (16,), ((2,), (3,)))",
    "tensor_dtypes": "'float64'",
    "scalar_dtypes": "('float32', ('int32', 'float32'))",
    "attributes": repr(ATTRIBUTES),
}
