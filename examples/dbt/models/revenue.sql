{{ config(materialized='dynamic_table', snowflake_warehouse='compute_wh', target_lag='1 minute') }}

select country, sum(net) as revenue
from {{ ref('sales') }}
group by country
