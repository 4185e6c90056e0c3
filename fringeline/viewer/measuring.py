"""The panels for measuring: regions, their numbers, and alarms."""

from functools import partial
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QAbstractItemView,
    QGridLayout,
    QHeaderView,
    QListWidget,
    QListWidgetItem,
    QTableWidget,
    QTableWidgetItem,
)

from fringeline.common.text import printable
from fringeline.viewer import places
from fringeline.viewer.state import main_numbers, uncertainty_of
from fringeline.viewer.widgets import Choice, Field, Panel, button, label, markup

LOST_SIGNAL = "lost signal"


class NumbersPanel(Panel):
    title = "Numbers"

    def build(self) -> None:
        self.table = QTableWidget(0, 3)
        self.table.setHorizontalHeaderLabels(["Name", "Value", "Sigma"])
        self.table.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.verticalHeader().hide()
        self.table.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 3)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        for column, widest in ((1, "-0.0000e-00"), (2, "0.0e-00")):  # a cut number would mislead
            self.table.setColumnWidth(column, self.fontMetrics().horizontalAdvance(widest) + 12)
        self.table.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.column.addWidget(self.table)

    def paint(self) -> None:
        numbers = self.board.result.numbers
        self.table.setRowCount(len(names := main_numbers(numbers)))
        for row, name in enumerate(names):
            sigma = numbers.get(uncertainty_of(name))
            cells = printable(name), f"{numbers[name]:.5g}", "" if sigma is None else f"{sigma:.2g}"
            for column, text in enumerate(cells):
                if item := self.table.item(row, column):
                    item.setText(text)
                else:
                    self.table.setItem(row, column, item := QTableWidgetItem(text))
                item.setToolTip(markup(name))


class ListPanel(Panel):
    """Lists the named tables of a setting."""

    steers = True

    def add_list(self) -> None:
        self.list, self._rows = QListWidget(), dict[str, str]()
        self._names: set[str] = set()  # one that is new among them is chosen
        self.list.setMinimumHeight(24)
        self.column.addWidget(self.list)

    def offer(self, rows: dict[str, str]) -> None:
        """Show a text for each name, unless one is being edited."""
        if rows != self._rows and self.list.state() != QAbstractItemView.State.EditingState:
            chosen = next((name for name in rows if name not in self._names), self.chosen)
            self._rows, self._names = rows, set(rows)
            self.list.clear()
            for name, text in rows.items():
                item = QListWidgetItem(printable(text))
                self.prepare(item, name)
                self.list.addItem(item)
            self.list.setCurrentRow(list(rows).index(chosen) if chosen in rows else len(rows) - 1)

    def prepare(self, item: QListWidgetItem, name: str) -> None:
        item.setData(Qt.ItemDataRole.UserRole, name)

    @property
    def chosen(self) -> str | None:
        return item.data(Qt.ItemDataRole.UserRole) if (item := self.list.currentItem()) else None

    def configure(self, changes: dict[str, Any]) -> None:
        assert self.board.link
        self.board.link.configure(**changes)
        self._rows = {"": ""}  # so that a refused change springs back
        self.board.set()


class RegionsPanel(ListPanel):
    title = "Regions"

    def build(self) -> None:
        self.column.addLayout(grid := QGridLayout())
        self.tools = {}
        for place, (tool, (_, tip)) in enumerate(places.TOOLS.items()):
            self.tools[tool] = button(tool, partial(self._pick, tool), tip)
            self.tools[tool].setCheckable(True)
            grid.addWidget(self.tools[tool], *divmod(place, 3))
        self.hint = label(wrap=True)
        self.column.addWidget(self.hint)
        self.add_list()
        self.list.itemChanged.connect(self._rename)
        self.rename = button("Rename", lambda: self.list.editItem(self.list.currentItem()))
        self.remove = button("Remove", self._remove)
        self.add_row(self.rename, self.remove)

    def _pick(self, tool: str) -> None:
        self.board.set(tool=None if self.board.tool == tool else tool)

    def prepare(self, item: QListWidgetItem, name: str) -> None:
        super().prepare(item, name)
        if name not in (places.MASK, places.PUPIL):
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)

    def _rename(self, item: QListWidgetItem) -> None:
        assert self.board.link
        settings, old, new = self.board.settings, item.data(Qt.ItemDataRole.UserRole), item.text()
        if new in (regions := settings.get("regions") or {}) or old not in regions:
            self.board.link.error, self._rows = f"There is a region {new} already.", {}
        else:
            self.configure(places.renamed(settings, old, new))

    def _remove(self) -> None:
        if (name := self.chosen) and name in places.places_of(self.board.settings):
            self.configure(places.removed(self.board.settings, name))

    def paint(self) -> None:
        settings = self.board.settings
        for tool, widget in self.tools.items():
            widget.setVisible(places.TOOLS[tool][0] in settings)
            widget.setChecked(self.board.tool == tool)
        idle = "To measure, press a button and drag on the measurement."
        self.hint.setText(places.TOOLS[self.board.tool][1] if self.board.tool else idle)
        self.offer({name: name for name in places.places_of(settings)})
        for widget in (self.rename, self.remove):
            widget.setEnabled(self.chosen is not None)


class AlarmsPanel(ListPanel):
    title = "Alarms"

    def build(self) -> None:
        self.shows, self.number = LOST_SIGNAL, Choice(lambda name: setattr(self, "shows", name))
        self.limits = {key: Field(bool, key) for key in ("below", "above", "hysteresis")}
        for field in self.limits.values():
            field.returnPressed.connect(self._add)
        self._added: tuple[str, object] = "", None
        self.add_row(self.number)
        self.add_row(*self.limits.values())
        self.add, self.remove = button("Add", self._add), button("Remove", self._remove)
        self.add_row(self.add, self.remove)
        self.add_list()

    def _add(self) -> None:
        alarms, typed = self.board.settings.get("alarms") or {}, self.limits.items()
        limits = {key: field.text() for key, field in typed if field.text().strip()}
        alarm = (
            {"lost_signal": True} if self.shows == LOST_SIGNAL else {"number": self.shows} | limits
        )
        stem = places.alarm_name(self.shows)
        names = stem, *(f"{stem} {n}" for n in range(2, len(alarms) + 2))
        if self._added[0] not in alarms or self._added[1] != alarm:  # Enter, and then Add
            self._added = next(name for name in names if name not in alarms), alarm
            self.configure({"alarms": alarms | dict([self._added])})

    def _remove(self) -> None:
        alarms = self.board.settings.get("alarms") or {}
        self.configure({"alarms": {n: alarm for n, alarm in alarms.items() if n != self.chosen}})

    def paint(self) -> None:
        if self.shows not in self.board.result.numbers:
            self.shows = LOST_SIGNAL
        self.number.offer([LOST_SIGNAL, *self.board.result.numbers], self.shows)
        for field in self.limits.values():
            field.setEnabled(self.shows != LOST_SIGNAL)
        rows = {}
        for name, alarm in (self.board.settings.get("alarms") or {}).items():
            limits = " or ".join(f"{k} {alarm[k]}" for k in ("below", "above") if k in alarm)
            rows[name] = f"{name}: {limits or LOST_SIGNAL}"
        self.offer(rows)
