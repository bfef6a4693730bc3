"""The native back end: from the IR to object code through LLVM. `backend` has the stages."""
