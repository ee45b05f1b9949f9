"""`cortivox serve`: one thin module for each protocol, over one `Service`. It needs the extra `server`."""
