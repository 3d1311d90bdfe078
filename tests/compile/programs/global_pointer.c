register long counter __asm__("gp"); void bump(void); long f(void){long old=counter+8; __asm__ volatile(""::"r"(old)); bump(); return old;}
