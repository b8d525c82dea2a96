weft_module(remote USES capture)
