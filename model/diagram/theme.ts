// The colours of both formats. Dashes and words carry the same meaning, for readers who cannot tell colours apart.

import type { Arrow, Box } from "./graph";

export const TEXT = "#0f172a";
export const FAINT_TEXT = "#475569";

export const BOX_STYLES: Record<Box["look"], { fill: string; stroke: string; width: number; dashed?: boolean }> = {
  exchange: { fill: "#dbeafe", stroke: "#2563eb", width: 1 },
  queue: { fill: "#ffffff", stroke: "#334155", width: 1 },
  holding: { fill: "#dcfce7", stroke: "#15803d", width: 1 },
  plumbing: { fill: "#f1f5f9", stroke: "#94a3b8", width: 1 },
  elsewhere: { fill: "#ffffff", stroke: "#64748b", width: 1, dashed: true },
  warning: { fill: "#fef9c3", stroke: "#ca8a04", width: 2 },
  error: { fill: "#fee2e2", stroke: "#dc2626", width: 2 },
};

export const ARROW_COLOURS: Record<Arrow["path"], string> = { route: "#64748b", retry: "#7c3aed", failure: "#c2410c" };
