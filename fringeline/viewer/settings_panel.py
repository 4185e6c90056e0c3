"""A form made from the settings that the pipeline declares."""

from functools import partial
from typing import Any, ClassVar

from PySide6.QtWidgets import QCheckBox, QFormLayout, QFrame, QScrollArea, QWidget

from fringeline.common.layout import Setting
from fringeline.common.text import printable
from fringeline.viewer.widgets import RED, Choice, Field, Panel, button, label, markup


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(_text, value))
    return "" if value is None else f"{value:.12g}" if isinstance(value, float) else str(value)


def _value(setting: Setting, text: str) -> Any:
    """The pipeline reads the text, as it does an option's."""
    return setting.default if not text else text.split() if setting.kind == "list" else text


class SettingsPanel(Panel):
    """Shows the settings that apply.

    A refused change stays in the form, in red, and is sent again with the next. So settings that
    need each other can be typed in any order.
    """

    title = "Settings"
    steers = True
    only: ClassVar[tuple[str, ...]] = ()  # the settings to show, if not all

    def build(self) -> None:
        self.error, self.undo = label(wrap=True), button("Undo", self._undo)
        self.error.setStyleSheet(f"color: {RED}")
        self.add_row(self.error, self.undo, stretch=0)
        self._scroll = QScrollArea(widgetResizable=True)
        self._scroll.setFrameShape(QFrame.Shape.NoFrame)
        self.column.addWidget(self._scroll)
        self._declared: dict[str, Setting] | None = None
        self.editors: dict[str, Field | Choice | QCheckBox] = {}

    def _lay_out(self, declared: dict[str, Setting]) -> None:
        self._declared, self.editors = declared, {}
        self._form = QFormLayout(page := QWidget())
        self._form.setVerticalSpacing(2)
        self._form.setContentsMargins(2, 2, 2, 2)
        for name, setting in declared.items():
            if setting.kind != "table" and name in (self.only or declared):
                self.editors[name], title = self._editor(setting), label()
                title.setText(printable(name))
                title.setMinimumWidth(0)
                for widget in (title, self.editors[name]):
                    widget.setToolTip(markup(setting.text))
                self._form.addRow(title, self.editors[name])
        self._scroll.setWidget(page)

    def _editor(self, setting: Setting) -> Field | Choice | QCheckBox:
        change = partial(self.change, setting.name)
        if setting.kind == "choice":
            return Choice(change)
        if setting.kind != "switch":
            return Field(lambda text: change(_value(setting, text)), "not set", holds_on=True)
        (box := QCheckBox()).clicked.connect(lambda: change(box.isChecked()))
        return box

    def change(self, name: str, value: Any) -> None:
        assert self.board.link
        self.board.link.propose(name, value)
        self.board.set()

    def _undo(self) -> None:
        assert self.board.link
        self.board.link.discard()
        self.board.set()

    def paint(self) -> None:
        link = self.board.link
        assert link
        if link.declared != self._declared:
            self._lay_out(link.declared)
        refusal, values = link.objection if link.draft else "", link.wanted
        self.error.setText(printable(refusal))
        self.error.setVisible(bool(refusal))
        self.undo.setVisible(bool(refusal))
        for name, editor in self.editors.items():
            setting, value = link.declared[name], values.get(name)
            self._form.setRowVisible(editor, setting.applies(values))
            style = f"color: {RED}" * bool(refusal and name in link.draft)
            if editor.styleSheet() != style:
                editor.setStyleSheet(style)
            if isinstance(editor, Field) and name not in link.draft:
                editor.let_go()
            if isinstance(editor, Choice):
                editor.offer(setting.choices, value)
            elif isinstance(editor, Field):
                editor.offer(printable(_text(value)))
            else:
                editor.setChecked(bool(value))
