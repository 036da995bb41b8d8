"""Classification. The labelled live documents are the model: nothing is trained or stored."""
