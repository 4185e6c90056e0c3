"""Where frames come from: files, the wire format, Sender and Receiver."""
