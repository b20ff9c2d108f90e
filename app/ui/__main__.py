"""Run Streamlit's command line, without its look-ups of this machine's IP addresses."""

import runpy

from streamlit import net_util

if __name__ == "__main__":
    # A request from a foreign origin would make Streamlit connect to outside hosts, and no option turns that off.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    runpy.run_module("streamlit", run_name="__main__")
