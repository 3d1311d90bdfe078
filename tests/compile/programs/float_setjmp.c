extern void *buffer[5];
void jump_back(void);
int f(float x) {
  float y = x * 2;
  __asm__ volatile("" : "+t"(y));
  if (__builtin_setjmp(buffer)) return (int)y;
  jump_back();
  return 0;
}
