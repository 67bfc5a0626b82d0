"""Uses `belay mcp` through the official client, which checks each result against its tool's schema.

Arguments: the client's mode, then a URL and a token for HTTP. Prints the protocol version.
"""

import asyncio
import os
import sys
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client


async def main(mode, url=None, token=None):
    questions, answers = [], ["decline", "accept"]

    async def ask(_context, params):
        questions.append(params.message)
        return types.ElicitResult(action=answers.pop(0), content={"approve": True})

    if url:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=300, trust_env=False)
        server = streamable_http_client(url, http_client=http)
    else:
        server = StdioServerParameters(
            command="belay", args=["mcp", "--write", "notes"], env=dict(os.environ)
        )
    note = Path("notes/a.txt")
    text = note.read_text()
    async with Client(server, mode=mode, elicitation_callback=ask) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"files_read_file", "probe_echo", "belay_undo_change"} <= names
        assert not [name for name in names if any(verb in name for verb in ("grant", "approve", "install"))]

        value = {"big": 2**64 - 1, "small": -1, "ratio": "NaN", "letter": "é", "shapes": [], "marks": []}
        value |= {"maybe_maybe": {"tag": "some", "val": None}, "outcome": {"tag": "err", "val": 1}}
        assert (await client.call_tool("probe_echo", {"value": value})).structured_content["data"] == value
        assert (await client.call_tool("files_read_file", {"path": "/etc/passwd"})).is_error

        assert (await client.call_tool("files_delete_files", {"paths": ["a.txt"]})).is_error and note.exists()
        deleted = await client.call_tool("files_delete_files", {"paths": ["a.txt"]})
        assert deleted.structured_content["status"] == "ok" and not note.exists()
        assert len(questions) == 2 and "delete a.txt" in questions[0]
        listed = (await client.call_tool("belay_list_changes", {})).structured_content["data"]
        assert not (await client.call_tool("belay_undo_change", {"id": listed[0]["id"]})).is_error
        assert note.read_text() == text
        print(client.protocol_version)


asyncio.run(main(*sys.argv[1:]))
