@ The run-time functions that the firmware calls on Cortex-M0. They use instructions that the
@ emulated core has and a Cortex-M0 lacks, which keeps them to a few lines.
.syntax unified
.cpu cortex-m4
.fpu fpv4-sp-d16
.thumb

.macro function name
.globl __aeabi_\name
.thumb_func
__aeabi_\name:
.endm

.macro float name, instruction:vararg
function \name
    vmov s0, s1, r0, r1
    \instruction
    vmov r0, s0
    bx lr
.endm

float fadd, vadd.f32 s0, s0, s1
float fsub, vsub.f32 s0, s0, s1
float fmul, vmul.f32 s0, s0, s1
float fdiv, vdiv.f32 s0, s0, s1
float i2f, vcvt.f32.s32 s0, s0
float ui2f, vcvt.f32.u32 s0, s0
float f2uiz, vcvt.u32.f32 s0, s0

function fcmplt
    vmov s0, s1, r0, r1
    vcmp.f32 s0, s1
    vmrs APSR_nzcv, fpscr
    ite mi
    movmi r0, #1
    movpl r0, #0
    bx lr

function lmul
    mul r1, r1, r2
    mla r3, r0, r3, r1
    umull r0, r1, r0, r2
    add r1, r3
    bx lr

function uidiv
function uidivmod
    udiv r2, r0, r1
    mls r1, r2, r1, r0
    mov r0, r2
    bx lr
