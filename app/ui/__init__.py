"""The Streamlit pages. They reach the product through the HTTP client alone."""
