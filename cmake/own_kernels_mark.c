/* run_gate.sh looks for this text, which outlasts renaming and stripping. */
__attribute__((used, retain)) static const char kMark[] = "this file holds opgate's own kernels";
