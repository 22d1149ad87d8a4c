"""The catalog of tools that a policy may propose."""
