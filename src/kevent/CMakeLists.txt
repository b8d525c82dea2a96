weft_module(kevent USES event)
