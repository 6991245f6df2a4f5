import { type ComponentProps, useState } from "react";

import { Pager } from "./Pager";
import { Table } from "./Table";

const PAGE_SIZE = 25;

/** For rows that are all at hand. */
export function PagedTable<T>(props: ComponentProps<typeof Table<T>>) {
  const [page, setPage] = useState(0);
  return (
    <>
      <Table {...props} range={[page * PAGE_SIZE, (page + 1) * PAGE_SIZE]} />
      <Pager page={page} size={PAGE_SIZE} total={props.rows.length} onPage={setPage} />
    </>
  );
}
