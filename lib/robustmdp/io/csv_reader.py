"""Reading models and logs from CSV files."""

from collections.abc import Mapping
from typing import Any

from .._types import ColumnMapping, FileSource
from ..model.labels import LabelsLike
from ..model.mdp import MDP
from ..model.observations import Observations
from ..model.state_action_index import InitialLike
from .column_names import LABEL_COLUMNS
from .csv_table import read_csv_table


def read_csv(
    path: FileSource,
    *,
    initial: InitialLike = None,
    terminal: LabelsLike = (),
    columns: ColumnMapping | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    arrival_rewards: bool | None = None,
) -> MDP:
    """Read a model from a file with one line for each outcome.

    The columns are those of `MDP.from_table`, or CRAAM's ``idstatefrom, idaction, idstateto, probability, reward``, in
    any order, case and spacing. The header is the first line that names them. Cells may be separated by commas,
    semicolons, tabs or bars, and empty rows are ignored. :ref:`file-format` has the details.

    Parameters
    ----------
    path : str, os.PathLike or file object
        The file, which may be compressed with gzip. A file object may be text or binary, and is left open.
    initial : label, dict or array_like, optional
        The start: a label or a distribution. It overrides the file's column ``initial``.
    terminal : label or list of labels, optional
        States whose arrival ends the episode.
    columns : dict, optional
        Maps the file's column names to the library's, or to None to ignore a column.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only if the numbers can be read both ways, as 1,500 can.
    encoding : str, default "utf-8"
        The file's encoding, such as "cp1252" or "utf-16". A byte-order mark is allowed.
    arrival_rewards : bool, optional
        Declares `MDP.arrival_rewards`. It overrides the file's column of that name.

    Returns
    -------
    MDP

    Raises
    ------
    ValueError
        If the file is not CSV text, is ambiguous, exceeds the memory limit, or is rejected by `MDP.from_table`. The
        message names the line.

    Examples
    --------
    >>> import io
    >>> import robustmdp as rm
    >>> text = '''State;Action;Next state;Probability;Cost
    ... on;run;on;90%;1,5
    ... on;run;off;10%;50'''
    >>> rm.read_csv(io.StringIO(text), initial="on", terminal="off").to_frame()
      state action next_state  probability  cost  terminated
    0    on    run         on          0.9   1.5       False
    1    on    run        off          0.1  50.0        True
    """
    table = read_csv_table(path, LABEL_COLUMNS, columns=columns, decimal=decimal, encoding=encoding)
    return MDP.from_table(table, initial=initial, terminal=terminal, arrival_rewards=arrival_rewards)


def read_log(
    path: FileSource,
    *,
    initial: InitialLike = None,
    terminal: LabelsLike = (),
    states: LabelsLike | None = None,
    actions: LabelsLike | Mapping[Any, LabelsLike] = (),
    columns: ColumnMapping | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    arrival_rewards: bool | None = None,
) -> Observations:
    """Read observations from a file with one line for each transition.

    The file is read as by `read_csv`, and its table as by `Observations.from_table`.

    Parameters
    ----------
    path : str, os.PathLike or file object
        The file, which may be compressed with gzip. A file object may be text or binary, and is left open.
    initial : label, dict or array_like, optional
        The start. By default it is that of the column ``initial``, or the one that the column ``episode`` shows.
    terminal : label or list of labels, optional
        States whose arrival ends the episode.
    states : list of labels, optional
        All the states, including any that the log never shows.
    actions : list of labels or dict, optional
        Further actions that the log never shows, or a ``{state: actions}`` mapping.
    columns : dict, optional
        Maps the file's column names to the library's, or to None to ignore a column. If a column ``step`` is only a
        clock, ``columns={"step": "time"}`` pools the data of all steps.
    decimal : {".", ","}, optional
        The decimal mark. It is needed only if the numbers can be read both ways, as 1,500 can.
    encoding : str, default "utf-8"
        The file's encoding, such as "cp1252" or "utf-16". A byte-order mark is allowed.
    arrival_rewards : bool, optional
        Declares `MDP.arrival_rewards` for the estimated model. It overrides the file's column of that name.

    Returns
    -------
    Observations

    Raises
    ------
    ValueError
        If the file is not CSV text, is ambiguous, exceeds the memory limit, or is rejected by
        `Observations.from_table`. The message names the line.

    Examples
    --------
    >>> import io
    >>> import robustmdp as rm
    >>> text = '''episode,observations,actions,next_observations,rewards,terminals
    ... 0,3,0,3,0,False
    ... 0,3,0,4,1,True'''
    >>> data = rm.read_log(io.StringIO(text))
    >>> data.states, data.initial
    ((3, 4), array([1., 0.]))
    """
    table = read_csv_table(path, LABEL_COLUMNS, columns=columns, decimal=decimal, encoding=encoding)
    return Observations.from_table(
        table, initial=initial, terminal=terminal, states=states, actions=actions, arrival_rewards=arrival_rewards
    )
