// void fiber_switch(void **from, void *to)
//
// Saves the registers that the System V ABI has a callee keep, stores the stack pointer in *from,
// and resumes the stack `to`, which was left in the same way. base/fiber.c lays out a new stack to
// match.
    .text
    .globl fiber_switch
    .type fiber_switch, @function
fiber_switch:
    pushq %rbp
    pushq %rbx
    pushq %r12
    pushq %r13
    pushq %r14
    pushq %r15
    movq %rsp, (%rdi)
    movq %rsi, %rsp
    popq %r15
    popq %r14
    popq %r13
    popq %r12
    popq %rbx
    popq %rbp
    ret
    .size fiber_switch, . - fiber_switch

    .section .note.GNU-stack, "", @progbits
