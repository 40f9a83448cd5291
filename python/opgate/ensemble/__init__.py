"""The verdict for a Python reference: its rounded runs tell how far a correct kernel may be off.

docs/verdict.md has the rule. Python runs the reference, and C++ rounds and judges.
"""
