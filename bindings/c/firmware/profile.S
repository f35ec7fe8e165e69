// Builds in the file that `veilsum profile` wrote.

    .section .rodata.profile, "a"
    .global profile, profile_length
profile:
    .incbin PROFILE
profile_end:
    .balign 4
profile_length:
    .word profile_end - profile
