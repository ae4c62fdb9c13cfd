"""A trip planner: it books with three remote agents at once, and undoes the bookings if one fails or it is cancelled.

    SUPPLIER=http://127.0.0.1:8000/agents/supplier
    a2a-temporal dev examples/trips.py --remote flights=$SUPPLIER --remote hotels=$SUPPLIER --remote cars=$SUPPLIER

The bundled supplier has no hotel in Atlantis.
"""

import asyncio
from datetime import timedelta

from pydantic import BaseModel
from temporalio import workflow
from temporalio.exceptions import ApplicationError

from a2a_temporal import Rejected, RemoteAgent, RemoteTaskFailed, agent, current_task

SUPPLIERS = ("flights", "hotels", "cars")


class Trip(BaseModel):
    city: str


class Itinerary(BaseModel):
    bookings: dict[str, str]


@agent(name="trips")
@workflow.defn
class Trips:
    """Books a flight, a hotel and a car: all three, or none."""

    def __init__(self) -> None:
        self.bookings: dict[str, str] = {}

    @workflow.run
    async def run(self, trip: Trip) -> Itinerary:
        try:
            # Every call is seen to its end, so that no booking is made without our knowing of it.
            booked = await asyncio.gather(*(self.book(supplier, trip) for supplier in SUPPLIERS))
        except asyncio.CancelledError:
            await self.undo()
            raise
        if all(booked):
            return Itinerary(bookings=self.bookings)
        with current_task().uncancelable("undo"):
            await self.undo()
            missing = ", ".join(supplier for supplier in SUPPLIERS if supplier not in self.bookings)
            raise ApplicationError(f"Could not book {missing}. The other bookings were undone.")

    async def book(self, supplier: str, trip: Trip) -> bool:
        try:
            order = f"book {supplier} {trip.city}"
            self.bookings[supplier] = await RemoteAgent(supplier).call(order, timeout=timedelta(hours=1))
        except RemoteTaskFailed:
            return False
        current_task().progress(f"Booked {supplier}.")
        return True

    async def undo(self) -> None:
        for supplier, reference in self.bookings.items():
            await RemoteAgent(supplier).call(f"undo {reference}", idempotent=True)


@agent(name="supplier")
@workflow.defn
class Supplier:
    """Stands for an airline, a hotel and a car hire."""

    @workflow.run
    async def run(self, order: str) -> str:
        if order == "book hotels Atlantis":
            raise Rejected("Sold out.")
        return "Undone." if order.startswith("undo") else f"REF-{current_task().id[:6]}"
