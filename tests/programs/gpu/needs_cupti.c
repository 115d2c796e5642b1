/* A module that needs more of CUPTI than the stand-in has, as PyTorch may of an older release. */
int cuptiGetResultString(int, const char **);

int describe(const char **text) { return cuptiGetResultString(0, text); }
