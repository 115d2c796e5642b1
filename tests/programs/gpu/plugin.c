/* A library that uses one of two copies of NCCL, or else that copy, which answers ANSWER. */
int ncclGroupEnd(void);

#ifdef ANSWER
int ncclGroupEnd(void) { return ANSWER; }
#else
int ask(void) { return 100 + ncclGroupEnd(); }
#endif
