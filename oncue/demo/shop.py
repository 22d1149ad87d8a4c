"""The shop's tools: an MCP server over its own database. Run it as `python -m oncue.demo.shop DATABASE`."""

import sqlite3
import sys
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

STOCK = {"kettle": 12, "desk lamp": 0, "backpack": 4, "headphones": 31, "yoga mat": 7, "coffee grinder": 2}
ORDERS = [
    ("1182", "sam@example.com", "kettle", 80, "delivered"),
    ("1128", "sam@example.com", "headphones", 120, "shipped"),
    ("2047", "kim@example.com", "backpack", 65, "packing"),
    ("3391", "kim@example.com", "yoga mat", 30, "packing"),
]
_TABLES = """
CREATE TABLE orders (id TEXT PRIMARY KEY, email, item, total, status, address, delivery, refunded DEFAULT 0);
CREATE TABLE callbacks (phone);
"""
_READ = ToolAnnotations(read_only_hint=True)


def open_shop(path: Path) -> MCPServer[Any]:
    server: MCPServer[Any] = MCPServer("shop", log_level="CRITICAL")

    def run(statement: str, *values: object) -> list[sqlite3.Row]:
        with closing(sqlite3.connect(path)) as database, database:
            database.row_factory = sqlite3.Row
            return database.execute(statement, values).fetchall()

    def order(order_id: str, *statuses: str) -> sqlite3.Row:
        rows = run("SELECT * FROM orders WHERE id = ?", order_id)
        if not rows:
            raise ToolError(f"There is no order {order_id}.")
        if statuses and rows[0]["status"] not in statuses:
            raise ToolError(f"Order {order_id} is already {rows[0]['status']}.")
        return rows[0]

    if not path.exists():
        with closing(sqlite3.connect(path)) as database, database:
            database.executescript(_TABLES)
            rows = [(*row, "12 Mill Lane", str(date.today() + timedelta(3))) for row in ORDERS]
            database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?, ?, ?, ?, 0)", rows)

    @server.tool(annotations=_READ)
    def track_order(order_id: str) -> str:
        """Say where an order is."""
        found = order(order_id)
        return f"Order {order_id} ({found['item']}, ${found['total']}) is {found['status']}"

    @server.tool(annotations=_READ)
    def find_orders(email: str) -> str:
        """List a customer's orders."""
        rows = run("SELECT id, item FROM orders WHERE email = ?", email.lower())
        return ", ".join(f"order {row['id']} ({row['item']})" for row in rows) or "No orders"

    @server.tool(annotations=_READ)
    def check_stock(product: str) -> str:
        """Say how many of a product are in stock."""
        counts = [count for name, count in STOCK.items() if name.rstrip("s") in product.lower()]
        return f"{counts[0]} in stock" if counts else f"We sell only: {', '.join(STOCK)}"

    @server.tool()
    def refund_order(order_id: str, amount: Annotated[float, Field(gt=0)] | None = None) -> str:
        """Refund an amount, or else all that is left of the order."""
        found = order(order_id)
        left = found["total"] - found["refunded"]
        if not 0 < (amount := amount or left) <= left:
            raise ToolError(f"Only ${left:g} is left to refund.")
        run("UPDATE orders SET refunded = refunded + ? WHERE id = ?", amount, order_id)
        return f"Refunded ${amount:g}"

    @server.tool()
    def cancel_order(order_id: str) -> str:
        """Cancel an order that has not been delivered."""
        order(order_id, "packing", "shipped")
        run("UPDATE orders SET status = 'cancelled' WHERE id = ?", order_id)
        return "Cancelled"

    @server.tool()
    def change_address(order_id: str, address: str) -> str:
        """Send an order to another address."""
        order(order_id, "packing", "shipped")
        run("UPDATE orders SET address = ? WHERE id = ?", address, order_id)
        return "Address changed"

    @server.tool()
    def reschedule_delivery(order_id: str, day: date) -> str:
        """Deliver an order on another day."""
        order(order_id, "packing", "shipped")
        run("UPDATE orders SET delivery = ? WHERE id = ?", str(day), order_id)
        return f"Delivery on {day}"

    @server.tool()
    def request_callback(phone: str) -> str:
        """Have a person ring the customer."""
        run("INSERT INTO callbacks VALUES (?)", phone)
        return "We will ring you"

    return server


if __name__ == "__main__":
    open_shop(Path(sys.argv[1])).run()
