import { useState } from "react";
import { useLocation } from "wouter";

import { ACTIONS } from "../bulk/actions";
import { ActionButtons } from "../bulk/ActionButtons";
import { number } from "../format";
import { useQueryText } from "../paths";
import { Menu } from "../ui/Menu";
import { Empty, Notice } from "../ui/notices";
import { SearchBox } from "../ui/SearchBox";
import { useTitle } from "../ui/useTitle";
import { ALL_COLUMNS, DEFAULT_COLUMNS, findColumn } from "./columns";
import { FieldPicker } from "./FieldPicker";
import { FIELDS, labelOf } from "./fields";
import { FilterForm } from "./FilterForm";
import { describeFilter, searchFilters, withValues } from "./filters";
import { GroupTable } from "./GroupTable";
import { JobTable, type Ticks } from "./JobTable";
import { NoJobsYet } from "./NoJobsYet";
import { SavedViews } from "./SavedViews";
import { StateFilter } from "./StateFilter";
import { parseView, type View, viewPath } from "./view";

const GROUPABLE = [...FIELDS].filter(([, field]) => field.kind === "text").map(([id]) => id);

/** Ticks lapse when `scope` changes, so that none is hidden by a filter. */
function useTicks(scope: string): Ticks {
  const [state, setState] = useState({ scope, ids: new Set<string>() });
  if (state.scope !== scope) setState({ scope, ids: new Set() });
  return {
    ids: state.ids,
    set: (ids, ticked) => {
      const next = new Set(state.ids);
      for (const id of ids) next[ticked ? "add" : "delete"](id);
      setState({ scope, ids: next });
    },
  };
}

export function JobsPage() {
  useTitle("Jobs");
  const [, navigate] = useLocation();
  const view = parseView(useQueryText());
  const change = (part: Partial<View>, replace = false) =>
    navigate(viewPath({ ...view, ...part }), { replace });
  // A page that has gone is left by itself, which must not trap the back button.
  const changeTable = (part: Partial<View>) => change(part, true);
  const filters = [...view.filters, ...searchFilters(view.search)];
  const ticks = useTicks(JSON.stringify(filters));
  const ticked = [...ticks.ids];
  const chips = view.filters.filter(({ field, test }) => field !== "state" || test !== "is");

  const empty =
    filters.length === 0 ? (
      <NoJobsYet />
    ) : (
      <Empty title="No job passes these filters">
        <button onClick={() => change({ filters: [], search: "", page: 0 })}>Clear filters</button>
      </Empty>
    );
  return (
    <>
      <h1 className="unseen">Jobs</h1>
      {view.ignored.length > 0 && (
        <Notice tone="warn">
          The address has {view.ignored.join(", ")}, which is no filter and leaves out no job.
        </Notice>
      )}
      <div className="toolbar">
        <SearchBox
          label="Search by name or id"
          value={view.search}
          onChange={(search) => change({ search, page: 0 }, view.search !== "")}
        />
        <Menu label="Filter">
          {(close) => (
            <FilterForm
              onAdd={(filter) => {
                change({ filters: withValues(view.filters, filter), page: 0 });
                close();
              }}
            />
          )}
        </Menu>
        <Menu
          label={
            view.groups.length > 0 ? `Group: ${view.groups.map(labelOf).join(" › ")}` : "Group"
          }
        >
          <FieldPicker
            offered={GROUPABLE}
            chosen={view.groups}
            labelOf={labelOf}
            onChange={(groups) => change({ groups, page: 0 })}
          />
        </Menu>
        <span className="spacer" />
        <Menu label="Columns" right>
          <FieldPicker
            offered={ALL_COLUMNS}
            chosen={view.columns}
            fixed="name"
            labelOf={(id) => findColumn(id)?.header}
            onChange={(columns) => change({ columns }, true)}
          />
          <button onClick={() => change({ columns: DEFAULT_COLUMNS })}>Reset columns</button>
        </Menu>
        <SavedViews view={view} />
      </div>
      {chips.length > 0 && (
        <ul className="chips" aria-label="Filters">
          {chips.map((filter) => (
            <li key={`${filter.field} ${filter.test}`}>
              <span className="clip">{describeFilter(filter)}</span>
              <button
                className="icon"
                aria-label={`Remove ${describeFilter(filter)}`}
                onClick={() =>
                  change({ filters: view.filters.filter((f) => f !== filter), page: 0 })
                }
              >
                ×
              </button>
            </li>
          ))}
        </ul>
      )}
      <div className="toolbar">
        <StateFilter view={view} onChange={change} />
        <span className="spacer" />
        <div className="actions" role="group" aria-label="Change jobs">
          {ticked.length > 0 ? (
            <button className="link" title="Untick all" onClick={() => ticks.set(ticked, false)}>
              {number(ticked.length)} ticked ×
            </button>
          ) : (
            <span className="muted">All that match:</span>
          )}
          <ActionButtons
            actions={Object.values(ACTIONS)}
            target={ticked.length > 0 ? { ids: ticked } : { filters }}
            onDone={() => ticks.set(ticked, false)}
          />
        </div>
      </div>
      <div className="card flush">
        {view.groups.length > 0 ? (
          <GroupTable
            key={view.groups.join()}
            view={view}
            onChange={changeTable}
            ticks={ticks}
            empty={empty}
          />
        ) : (
          <JobTable
            filters={filters}
            view={view}
            onChange={changeTable}
            ticks={ticks}
            empty={empty}
            resizable
          />
        )}
      </div>
    </>
  );
}
