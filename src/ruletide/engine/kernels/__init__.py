"""The building blocks of compiled code: decorators, bit operations, ragged rows and a hash table.

Kernels never allocate. The caller passes the arrays to fill, and a kernel that fills one returns
how far it got. That keeps reference counting out of the loops, and makes compilation quick.
"""
