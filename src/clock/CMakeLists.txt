weft_module(clock USES base)
