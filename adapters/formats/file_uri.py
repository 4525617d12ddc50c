"""Working folders that editors log as URIs."""


def folder_of(uri: str | None) -> str | None:
    """The path in a `file:` or `vscode-remote:` URI."""
    from urllib.parse import unquote

    if not uri or "://" not in uri:
        return uri
    path = unquote(uri.partition("://")[2].partition("/")[2])
    return path if path[1:2] == ":" else f"/{path}"
