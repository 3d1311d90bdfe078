// The entry point, `write`, `_setjmp` and `_longjmp` for cores with no C library, under qemu-user.
.globl _start, write, _setjmp, _longjmp

#if defined(__arm__)
// qemu's default core runs these instructions even where the programs are for a Cortex-M0.
.syntax unified
.cpu cortex-m4
.fpu fpv4-sp-d16
.thumb
.thumb_func
_start:
    bl main
    movs r7, #1
    svc #0
.thumb_func
write:
    push {r7, lr}
    movs r7, #4
    svc #0
    pop {r7, pc}
.thumb_func
_setjmp:
    mov r12, sp
    stmia r0!, {r4-r12, lr}
    vstmia r0, {d8-d15}
    movs r0, #0
    bx lr
.thumb_func
_longjmp:
    ldmia r0!, {r4-r12, lr}
    vldmia r0, {d8-d15}
    mov sp, r12
    mov r0, r1
    bx lr

#elif defined(__riscv)
.macro transfer integer, float
    \integer ra, 96(a0)
    \integer sp, 100(a0)
.irp index, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
    \integer s\index, 8 * \index(a0)
    \float fs\index, 8 * \index + 4(a0)
.endr
.endm
_start:
    call main
    li a7, 93
    ecall
write:
    li a7, 64
    ecall
    ret
_setjmp:
    transfer sw, fsw
    li a0, 0
    ret
_longjmp:
    transfer lw, flw
    mv a0, a1
    ret

#elif defined(__powerpc__)
.macro transfer integer, float
    \integer 1, 0(3)
    \integer 5, 4(3)
    \integer 6, 8(3)
.irp index, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    \integer \index, 4 * \index(3)
    \float \index, 8 * \index + 16(3)
.endr
.endm
_start:
    stwu 1, -16(1)
    bl main
    li 0, 1
    sc
write:
    li 0, 4
    sc
    blr
_setjmp:
    mflr 5
    mfcr 6
    transfer stw, stfd
    li 3, 0
    blr
_longjmp:
    transfer lwz, lfd
    mtlr 5
    mtcr 6
    mr 3, 4
    blr
#endif
