"""
A trend by gradient descent
===========================

Fit a line to the number of people tested in Italy in 2020, and forecast three weeks. The data is
from the Dipartimento della Protezione Civile, under CC BY 4.0.
"""

import course
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.preprocessing import MinMaxScaler

from sklearn_bayesdecision import GradientDescentRegressor

table = pd.read_csv(course.folder("covid") / "dataset.csv")
days = np.arange(1, len(table) + 1)[:, None]
scaler = MinMaxScaler()
tested = scaler.fit_transform(table[["People_tested"]]).ravel()

model = GradientDescentRegressor().fit(days[:-21], tested[:-21])
people = scaler.inverse_transform(model.predict(days)[:, None]).ravel()
print(f"intercept {model.intercept_:.8f}, slope {model.coef_[0]:.8f}, after {model.n_iter_} steps")
print(f"test MSE: {np.mean((model.predict(days[-21:]) - tested[-21:]) ** 2):.6f}")
print(f"10th day ahead: {people[-12]:,.0f} forecast, {table.People_tested.iloc[-12]:,} tested")

_, (trends, loss, forecast) = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
for name, style in [("Total_positive", "-"), ("Recovered", "--"), ("Deaths", ":")]:
    trends.plot(days, table[name] / 1e3, style, color="#0072B2", label=name.replace("_", " "))
trends.set(xlabel="Day", ylabel="Thousands of people", title="Trends")
trends.legend()
loss.semilogy(model.loss_curve_)
loss.set(xlabel="Step", ylabel="Mean squared error", title="Loss")
forecast.plot(days, table.People_tested / 1e6, color="#0072B2", label="Tested")
forecast.plot(days[:-21], people[:-21] / 1e6, color="#E69F00", label="Fit")
forecast.plot(days[-21:], people[-21:] / 1e6, "--", color="#E69F00", label="Forecast")
forecast.set(xlabel="Day", ylabel="Millions of people", title="Three weeks ahead")
forecast.legend()
plt.show()
