"""What compiled code is made of: decorators, bit tricks, ragged rows and a hash table.

Kernels never allocate. Their caller passes the arrays to fill, and a kernel that runs out of room
says how far it got. That keeps reference counting out of the loops, and compiling quick.
"""
