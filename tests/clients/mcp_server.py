"""A small MCP server on standard input and output. Run as `python mcp_server.py tickets|weather`."""

import json
import sys

SERVERS = {
    "tickets": {
        "get_ticket": "Returns one ticket of the harbour office by number, with its status and comments.",
        "search_tickets": "Finds tickets whose title or comments contain the given words, newest first.",
    },
    "weather": {
        "forecast": "Returns wind, swell and visibility at a named harbour for the next twelve hours.",
        "tide_table": "Returns the times and heights of high and low water at a named harbour for one day.",
        "storm_warnings": "Lists the gale and storm warnings that are in force for a named sea area.",
    },
}
SCHEMA = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What to look up, in plain words or by number."}
    },
    "required": ["query"],
}
TICKET = "Ticket 41 is open: berth fees are rounded twice when a vessel stays past midnight."


def result(name, method, parameters):
    match method:
        case "initialize":
            return {
                "protocolVersion": parameters["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": name, "version": "1"},
                "instructions": f"Ask the {name} server before you guess. Its answers are never cached.",
            }
        case "tools/list":
            shared = {"inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}}
            return {
                "tools": [
                    {"name": tool, "description": text, **shared} for tool, text in SERVERS[name].items()
                ]
            }
        case "tools/call":
            return {"content": [{"type": "text", "text": TICKET}]}
        case "ping":
            return {}
    return None


def main(name):
    for line in sys.stdin:
        message = json.loads(line)
        if "id" in message:
            found = result(name, message["method"], message.get("params"))
            answer = (
                {"error": {"code": -32601, "message": "No such method"}}
                if found is None
                else {"result": found}
            )
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
