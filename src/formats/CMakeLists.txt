weft_module(formats USES ctf dat recording symbols)
