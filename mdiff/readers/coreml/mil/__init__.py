"""ML Programs: the protobuf and the text both become one `Program`, and that becomes graphs."""
