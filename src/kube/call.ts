export interface Call {
  readonly context: string;
  readonly verb: string;
  readonly resource: string;
  readonly status: number;
}

export type CallMatch = Partial<Call> | ((call: Call) => boolean);
