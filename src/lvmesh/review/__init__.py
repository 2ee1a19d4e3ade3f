"""`lvmesh review`: a local server and its page, to check, correct and sign off results."""
