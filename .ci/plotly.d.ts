declare const Plotly: { react(...given: unknown[]): Promise<any>; purge(chart: unknown): void };
