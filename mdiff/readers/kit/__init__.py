"""What every reader is built from.

call          the base of a format's `Call`: what a translation sees of one node
positional    the same, for formats that number a node's operands
idioms        small patterns of ops that every format needs
movement      larger ones, that move values
slicing       the strided slice that TFLite and OpenVINO share
padding       the arithmetic of sliding windows
inference     a `Builder` that infers the shapes which a file leaves out
quantisation  QuantizeLinear and DequantizeLinear around an integer kernel
naming        unique names, and those of states
files         weights on disk, and the limits on what a file may ask for
flatbuffer    parsing by a schema that is written as data
protobuf      parsing that skips the weights
zips          archives, and the limits on what they may unpack to
"""
