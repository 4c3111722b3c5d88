# cmake -DIN=FILE -DOUT=FILE -P Quote.cmake writes a file as a C++ string literal.
file(READ ${IN} text)
file(WRITE ${OUT} "R\"quoted(${text})quoted\"\n")
