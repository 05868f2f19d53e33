"""JupyterLab as a user's job. All of it runs under that user's account, with HTCondor's own tools."""
