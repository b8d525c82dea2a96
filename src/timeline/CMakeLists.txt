weft_module(timeline USES event ctf dat recording)
