"""Tables as spreadsheets save and open them."""
