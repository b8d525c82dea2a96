weft_module(event USES clock)
