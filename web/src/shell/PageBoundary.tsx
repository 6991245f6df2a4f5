import { Component, type ReactNode } from "react";

import { Empty } from "../ui/notices";

/** Keeps the header usable when a page throws, as when an upgrade has replaced its scripts. */
export class PageBoundary extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Empty title="This page could not be shown">
        <p>{this.state.error.message}</p>
        <button onClick={() => location.reload()}>Reload</button>
      </Empty>
    );
  }
}
