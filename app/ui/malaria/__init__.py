"""The malaria pages: smears and their slides, single cells, and labs."""
