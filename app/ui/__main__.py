"""Streamlit's own command, kept from reaching outward to learn this machine's addresses."""

from streamlit import net_util
from streamlit.web.cli import main

if __name__ == "__main__":
    # Any page with a foreign origin could set the look-up off.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    main()
