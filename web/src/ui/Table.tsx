import {
  type ColumnDef,
  getCoreRowModel,
  getSortedRowModel,
  useReactTable,
} from "@tanstack/react-table";
import { Fragment, type ReactNode } from "react";

import { number } from "../format";

export interface Column<T> {
  id: string;
  header: ReactNode;
  cell: (row: T) => ReactNode;
  className?: string;
  /** What the table sorts its own rows by. */
  value?: (row: T) => string | number;
  /** Whether the daemon can sort by it, for a table that is given its `order`. */
  sortable?: boolean;
}

export function numberColumn<T>(header: string, of: (row: T) => number | bigint): Column<T> {
  const value = (row: T) => Number(of(row));
  return { id: header, header, className: "number", value, cell: (row) => number(value(row)) };
}

export function textColumn<T>(header: string, value: (row: T) => string): Column<T> {
  return { id: header, header, value, cell: value };
}

export interface Order {
  id: string;
  desc: boolean;
}

interface Props<T> {
  label: string;
  rows: T[];
  columns: Column<T>[];
  keyOf: (row: T) => string;
  /** If given, the rows come sorted. */
  order?: Order;
  onOrder?: (order: Order) => void;
  /** What to show under a row. */
  below?: (row: T) => ReactNode;
  /** The rows answer an earlier question. */
  stale?: boolean;
  /** Of rows that the table sorts itself, the range to show. */
  range?: [number, number];
}

export function Table<T>(props: Props<T>) {
  const { label, rows, columns, keyOf, order, onOrder, below, stale, range } = props;
  const table = useReactTable({
    data: rows,
    columns: columns.map(({ id, value, sortable, className }): ColumnDef<T> => ({
      id,
      accessorFn: value ?? (() => ""),
      enableSorting: sortable ?? value !== undefined,
      sortDescFirst: className?.includes("number") ?? false,
    })),
    getRowId: keyOf,
    getCoreRowModel: getCoreRowModel(),
    getSortedRowModel: getSortedRowModel(),
    enableSortingRemoval: false,
    enableMultiSort: false,
    autoResetPageIndex: false,
    ...(order && {
      manualSorting: true,
      state: { sorting: [order] },
      onSortingChange: (change) => {
        const [next] = typeof change === "function" ? change([order]) : change;
        if (next) onOrder?.(next);
      },
    }),
  });

  return (
    <div className={stale ? "table stale" : "table"}>
      <table aria-label={label} aria-busy={stale}>
        <thead>
          <tr>
            {columns.map(({ id, header, className }) => {
              const column = table.getColumn(id)!;
              const sorted = column.getIsSorted();
              return (
                <th
                  key={id}
                  className={className}
                  aria-sort={sorted ? (sorted === "asc" ? "ascending" : "descending") : undefined}
                >
                  {column.getCanSort() ? (
                    <button onClick={column.getToggleSortingHandler()}>{header}</button>
                  ) : (
                    header
                  )}
                </th>
              );
            })}
          </tr>
        </thead>
        <tbody>
          {table
            .getRowModel()
            .rows.slice(range?.[0], range?.[1])
            .map(({ id, original }) => {
              const nested = below?.(original);
              return (
                <Fragment key={id}>
                  <tr>
                    {columns.map((column) => (
                      <td key={column.id} className={column.className}>
                        {column.cell(original)}
                      </td>
                    ))}
                  </tr>
                  {nested && (
                    <tr className="nested">
                      <td colSpan={columns.length}>{nested}</td>
                    </tr>
                  )}
                </Fragment>
              );
            })}
        </tbody>
      </table>
    </div>
  );
}
