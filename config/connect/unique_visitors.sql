CREATE TABLE unique_visitors (
  page text,
  "window" text,
  window_end timestamp, -- in UTC
  views bigint NOT NULL,
  visitors bigint NOT NULL,
  PRIMARY KEY (page, "window", window_end)
);
