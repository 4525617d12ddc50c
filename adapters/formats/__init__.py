"""Log formats that several agents share, because one is a fork of another."""
